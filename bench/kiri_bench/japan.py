"""The words that made-up people are built from: prefectures, and parts of names and places."""

from typing import NamedTuple


class Prefecture(NamedTuple):
    name: str
    population: int
    """Roughly, in units of 100,000."""
    cities: list[str]
    """A few real ones, for queries to name. The generator invents the rest."""


def _prefectures(table: str) -> list[Prefecture]:
    entries = (entry.split() for entry in table.split(";"))
    return [Prefecture(name, int(population), cities) for name, population, *cities in entries]


def _words(text: str) -> list[str]:
    return text.split()


def _spellings(text: str) -> list[list[str]]:
    return [entry.split("/") for entry in text.split()]


PREFECTURES = _prefectures("""
    北海道 52 札幌市 旭川市 函館市; 青森県 12 青森市; 岩手県 12 盛岡市; 宮城県 23 仙台市;
    秋田県 10 秋田市; 山形県 11 山形市; 福島県 18 福島市; 茨城県 29 水戸市; 栃木県 19 宇都宮市;
    群馬県 19 前橋市; 埼玉県 73 さいたま市 川口市; 千葉県 63 千葉市 船橋市;
    東京都 140 世田谷区 八王子市 練馬区; 神奈川県 92 横浜市 川崎市 相模原市 藤沢市 横須賀市;
    新潟県 22 新潟市; 富山県 10 富山市; 石川県 11 金沢市; 福井県 8 福井市; 山梨県 8 甲府市;
    長野県 20 長野市; 岐阜県 20 岐阜市; 静岡県 36 浜松市 静岡市; 愛知県 75 名古屋市 豊田市;
    三重県 18 津市; 滋賀県 14 大津市; 京都府 26 京都市; 大阪府 88 大阪市 堺市;
    兵庫県 55 神戸市 姫路市; 奈良県 13 奈良市; 和歌山県 9 和歌山市; 鳥取県 6 鳥取市;
    島根県 7 松江市; 岡山県 19 岡山市; 広島県 28 広島市; 山口県 13 下関市; 徳島県 7 徳島市;
    香川県 10 高松市; 愛媛県 13 松山市; 高知県 7 高知市; 福岡県 51 福岡市 北九州市;
    佐賀県 8 佐賀市; 長崎県 13 長崎市; 熊本県 17 熊本市; 大分県 11 大分市; 宮崎県 11 宮崎市;
    鹿児島県 16 鹿児島市; 沖縄県 15 那覇市
""")

# Each part is written in kanji, katakana and Latin letters. A name is a head and a tail.
FAMILY_HEADS = _spellings("""
    山/ヤマ/yama 川/カワ/kawa 中/ナカ/naka 高/タカ/taka 松/マツ/matsu 竹/タケ/take 石/イシ/ishi
    西/ニシ/nishi 北/キタ/kita 森/モリ/mori 藤/フジ/fuji 吉/ヨシ/yoshi 宮/ミヤ/miya 岩/イワ/iwa
    杉/スギ/sugi 平/ヒラ/hira 福/フク/fuku 青/アオ/ao 黒/クロ/kuro 桐/キリ/kiri 梅/ウメ/ume
    浜/ハマ/hama 長/ナガ/naga 古/フル/furu 水/ミズ/mizu 秋/アキ/aki 坂/サカ/saka 上/ウエ/ue
    小/コ/ko 大/オオ/oo 今/イマ/ima 池/イケ/ike
""")
FAMILY_TAILS = _spellings("""
    田/タ/ta 本/モト/moto 村/ムラ/mura 野/ノ/no 井/イ/i 木/キ/ki 原/ハラ/hara 島/シマ/shima
    岡/オカ/oka 崎/サキ/saki 沢/サワ/sawa 谷/タニ/tani 口/グチ/guchi 下/シタ/shita 内/ウチ/uchi
    尾/オ/o 橋/ハシ/hashi 瀬/セ/se 倉/クラ/kura 浦/ウラ/ura
""")
GIVEN_HEADS = _spellings("""
    春/ハル/haru 和/カズ/kazu 智/トモ/tomo 直/ナオ/nao 正/マサ/masa 幸/ユキ/yuki 明/アキ/aki
    博/ヒロ/hiro 文/フミ/fumi 義/ヨシ/yoshi 夏/ナツ/natsu 里/サト/sato 典/ノリ/nori 康/ヤス/yasu
    貴/タカ/taka 道/ミチ/michi 信/ノブ/nobu 清/キヨ/kiyo 照/テル/teru 秀/ヒデ/hide
""")
MALE_TAILS = _spellings("""
    也/ヤ/ya 人/ト/to 樹/キ/ki 夫/オ/o 彦/ヒコ/hiko 志/シ/shi 久/ヒサ/hisa 成/ナリ/nari
""")
FEMALE_TAILS = _spellings("""
    子/コ/ko 美/ミ/mi 香/カ/ka 恵/エ/e 奈/ナ/na 代/ヨ/yo 乃/ノ/no 穂/ホ/ho
""")

PLACE_HEADS = _words("""
    朝 霧 雲 月 星 虹 雪 風 桐 桜 楓 椿 柳 萩 菊 鶴 亀 鷹 鹿 熊 若 白 緑 紅 金 銀 玉 千 八 美
""")
PLACE_TAILS = _words("見 里 浜 丘 沢 原 森 瀬 浦 坂 峰 泉 橋 江 戸 野 台 谷 崎 津")
BUILDINGS = _words("ハイツ コーポ メゾン パレス タワー 荘")
JOBS = _words("会社員 公務員 自営業 学生 教員 技術者 医師 農業 販売員 無職")
HOBBIES = _words("読書 登山 料理 写真 旅行 将棋 釣り 園芸 音楽 映画 水泳 工作")
